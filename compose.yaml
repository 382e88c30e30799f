# Serves an agent project with this checkout of remit. Set REMIT_PROJECT and REMIT_API_TOKEN, and then:
#   docker compose run --rm remit trust
#   docker compose up
services:
  remit:
    build: .
    # Whoever owns the project.
    user: ${REMIT_UID:-1000}
    init: true
    stop_grace_period: 30s
    environment:
      REMIT_API_TOKEN: ${REMIT_API_TOKEN:?Set REMIT_API_TOKEN to a key of 16 characters or more}
    volumes:
      - type: bind
        source: ${REMIT_PROJECT:?Set REMIT_PROJECT to the folder of an agent project}
        target: /project
      - state:/state
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:8081:8081
    cap_drop: [ALL]
    # Each tool gets a sandbox of its own inside, and Docker's usual profiles forbid making one.
    security_opt: ["no-new-privileges:true", seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
volumes:
  state:
