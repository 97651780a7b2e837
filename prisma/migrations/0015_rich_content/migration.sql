-- A variant's optional fields, under their API names. The type is `json`, which keeps the order of keys, so that a pulled
-- template file equals the pushed one.

ALTER TABLE template_revisions ADD fields json;
ALTER TABLE global_template_revisions ADD fields json;
