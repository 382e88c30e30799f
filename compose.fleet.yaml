# A control plane, with its worker and database. Put a TLS proxy in front of port 8750. See docs/fleet-runbook.md.
#   docker compose --file compose.fleet.yaml up
name: remit-fleet

x-remit: &remit
  build: {context: ., args: {EXTRAS: "fleet,openshell"}}
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on: {database: {condition: service_healthy}}
  environment:
    REMIT_FLEET_DATABASE_URL: postgresql://remit:${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD, with openssl rand -hex 32}@database/remit
    REMIT_FLEET_URL: ${REMIT_FLEET_URL:?Set REMIT_FLEET_URL to the address of the proxy}
    REMIT_FLEET_SIGNING_KEYS: ${REMIT_FLEET_SIGNING_KEYS:?Set REMIT_FLEET_SIGNING_KEYS, with openssl rand -hex 32}
    REMIT_FLEET_OIDC_ISSUER: ${REMIT_FLEET_OIDC_ISSUER:?Set REMIT_FLEET_OIDC_ISSUER}
    REMIT_FLEET_OIDC_CLIENT_ID: ${REMIT_FLEET_OIDC_CLIENT_ID:?Set REMIT_FLEET_OIDC_CLIENT_ID}
    REMIT_FLEET_OIDC_CLIENT_SECRET: ${REMIT_FLEET_OIDC_CLIENT_SECRET:-}

services:
  api:
    <<: *remit
    command: [fleet, serve, --bind, 0.0.0.0]
    ports: ["127.0.0.1:8750:8750"]
  worker:
    <<: *remit
    command: [fleet, worker]
  database:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_USER: remit, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD}"}
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1, --username=remit], interval: 2s, retries: 30}
    volumes: ["database:/var/lib/postgresql/data"]

volumes:
  database:
