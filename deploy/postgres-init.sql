-- The users and databases of a new cluster. Run by psql as a superuser, with the two passwords in the environment.
\set tidings_password `printenv TIDINGS_DATABASE_PASSWORD`
\set temporal_password `printenv TEMPORAL_DATABASE_PASSWORD`

CREATE ROLE tidings_app;
CREATE ROLE tidings_root;
CREATE ROLE tidings LOGIN PASSWORD :'tidings_password' IN ROLE tidings_app, tidings_root;
CREATE DATABASE tidings OWNER tidings;

CREATE ROLE temporal LOGIN PASSWORD :'temporal_password';
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;

REVOKE ALL ON DATABASE tidings, temporal, temporal_visibility FROM PUBLIC;
