# There is no default password: put POSTGRES_PASSWORD and EQUIREC_ADMIN_KEY in .env, and keep it.
x-equirec: &equirec
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  depends_on:
    database:
      condition: service_healthy

x-connection: &connection
  EQUIREC_DATABASE: postgresql://equirec@database/equirec
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}

services:
  api:
    <<: *equirec
    command: [serve, --host, 0.0.0.0, --no-worker]
    environment:
      <<: *connection
      EQUIREC_ADMIN_KEY: ${EQUIREC_ADMIN_KEY:?set EQUIREC_ADMIN_KEY}
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/health')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *equirec
    command: [worker]
    environment: *connection

  database:
    image: postgres:15
    shm_size: 512mb  # Docker's 64 MB is too little for a large parallel query or VACUUM.
    restart: unless-stopped
    environment:
      POSTGRES_USER: equirec
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, equirec]
      interval: 2s
      retries: 30

volumes:
  database:
