FROM node:26.13.0-bookworm-slim AS base
WORKDIR /app

FROM base AS build
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
# Packing builds, and gives the image the same files as the npm package.
RUN npm pack && tar -xzf tidings-*.tgz
# Prisma's client names its command line and TypeScript as optional peers, so `--omit=dev` alone would keep them.
RUN npm pkg delete devDependencies && npm prune --omit=dev --ignore-scripts

FROM base
# Temporal's client checks TLS against the system's roots, not Node's.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
ENV NODE_ENV=production
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/package .
# The image's user `node`, by number, so that an orchestrator can see that it is not root.
USER 1000:1000
EXPOSE 8097 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=40s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.PORT || 8097}/readyz`).then(({ ok }) => process.exit(ok ? 0 : 1))"]
ENV MALLOC_ARENA_MAX=2
ENTRYPOINT ["node", "--max-semi-space-size=16", "dist/cli/main.js"]
CMD ["serve"]
