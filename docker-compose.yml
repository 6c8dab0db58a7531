# The service on one machine. docs/deployment.md has the settings, and the reasons for the workers' privileges.
name: bisectrix

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  tmpfs: [/tmp]
  logging:
    driver: local

x-bisectrix: &bisectrix
  <<: *confined
  image: ${BISECTRIX_IMAGE:-bisectrix}
  pull_policy: never
  init: true

x-worker-environment: &worker-environment
  BISECTRIX_URL: http://server:8080
  BISECTRIX_TOKEN_FILE: /secrets/worker/token
  BISECTRIX_CACHE_SIZE:
  BISECTRIX_LOG_JSON:

x-worker: &worker
  <<: *bisectrix
  entrypoint: [bisectrix, worker]
  environment: *worker-environment
  security_opt:
    - no-new-privileges:true
    # bubblewrap makes namespaces and mounts, which Docker's own seccomp and AppArmor profiles refuse.
    - seccomp=deploy/compose/worker-seccomp.json
    - apparmor=unconfined
    # The kernel gives a sandbox its own /proc only if nothing covers a part of the container's.
    - systempaths=unconfined
  volumes:
    # The workers share one home, because the locks that keep builds away from timings are in it.
    - &worker-home worker-home:/var/lib/bisectrix
    - &worker-secrets worker-secrets:/secrets/worker:ro
  depends_on:
    worker-token:
      condition: service_completed_successfully
  healthcheck:
    # A worker dials only once its sandbox works, and then always has a connection open to port 8080.
    test: [CMD, grep, --quiet, ":1F90 01 ", /proc/net/tcp, /proc/net/tcp6]
    interval: 5s
    retries: 6
    start_period: 1m
  # Tasks get 20 seconds to finish, and are then handed back.
  stop_grace_period: 40s
  restart: unless-stopped

services:
  secrets:
    <<: *bisectrix
    build:
      context: .
      args: [RUST_IMAGE, BASE_IMAGE, CARGO_PROFILE, EXTRA_PACKAGES]
    entrypoint: [make-secrets]
    network_mode: none
    volumes:
      - postgres-secrets:/secrets/postgres
      - server-secrets:/secrets/server

  postgres:
    <<: *confined
    image: ${POSTGRES_IMAGE:-postgres:17-trixie}
    user: postgres
    # The group that may read the password.
    group_add: ["10001"]
    environment:
      POSTGRES_USER: bisectrix
      POSTGRES_PASSWORD_FILE: /secrets/postgres/password
    networks: [database]
    shm_size: 256m
    tmpfs: [/tmp, /var/run/postgresql]
    volumes:
      # The images of Postgres 18 and later need another path: see "Upgrades" in docs/deployment.md.
      - database:/var/lib/postgresql/data
      - postgres-secrets:/secrets/postgres:ro
    depends_on:
      secrets:
        condition: service_completed_successfully
    healthcheck:
      # Over TCP, because the server that sets a new database up already answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=bisectrix]
      interval: 5s
      start_period: 1m
    stop_grace_period: 1m
    restart: unless-stopped

  server:
    <<: *bisectrix
    entrypoint: [as-admin]
    command: [serve, --workers=0]
    environment:
      DATABASE_URL: postgres://bisectrix@postgres/bisectrix
      PGPASSFILE: /secrets/server/pgpass
      BISECTRIX_PUBLIC_URL: ${BISECTRIX_PUBLIC_URL:-http://127.0.0.1:${BISECTRIX_PORT:-8080}}
      BISECTRIX_GITHUB_ALLOW:
      BISECTRIX_KEEP_LOGS:
      BISECTRIX_LOG_JSON:
      BISECTRIX_PUBLIC:
      BISECTRIX_STORE_SIZE:
    networks: [default, database]
    ports: ["${BISECTRIX_ADDRESS:-127.0.0.1}:${BISECTRIX_PORT:-8080}:8080"]
    volumes:
      - server-home:/var/lib/bisectrix
      - server-secrets:/secrets/server:ro
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, curl, --fail, --silent, --show-error, "http://127.0.0.1:8080/healthz"]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  worker-token:
    <<: *bisectrix
    entrypoint: [make-worker-token]
    environment:
      BISECTRIX_URL: http://server:8080
    volumes:
      - server-secrets:/secrets/server:ro
      - worker-secrets:/secrets/worker
    depends_on:
      server:
        condition: service_healthy

  worker:
    <<: *worker
    command: [--name=compose, "--jobs=${BISECTRIX_JOBS:-1}"]

  worker-nvidia:
    <<: *worker
    profiles: [nvidia]
    command: [--name=compose-nvidia, --jobs=0]
    # A CDI device, since the toolkit's older hook covers /proc/driver/nvidia.
    # Under `devices`, Compose 2.26 would take its name for a path.
    deploy:
      resources:
        reservations:
          devices:
            - {driver: cdi, device_ids: [nvidia.com/gpu=all], capabilities: [gpu]}

  worker-amd:
    <<: *worker
    profiles: [amd]
    command: [--name=compose-amd, --jobs=0, --mount=/opt/rocm]
    environment:
      <<: *worker-environment
      # /dev/dri holds every vendor's GPUs.
      ZE_AFFINITY_MASK: none
    devices: [/dev/kfd, /dev/dri]
    group_add: &gpu-groups [video, "${RENDER_GID:-10001}"]
    volumes:
      - *worker-home
      - *worker-secrets
      - ${ROCM_PATH:-/opt/rocm}:/opt/rocm:ro

  worker-intel:
    <<: *worker
    profiles: [intel]
    command: [--name=compose-intel, --jobs=0]
    environment:
      <<: *worker-environment
      ROCR_VISIBLE_DEVICES: none
    devices: [/dev/dri]
    group_add: *gpu-groups
    volumes:
      - *worker-home
      - *worker-secrets
      - /dev/dri/by-path:/dev/dri/by-path:ro

  # The command line, as an admin and in this folder: docker compose run --rm client status
  client:
    <<: *bisectrix
    profiles: [client]
    entrypoint: [as-admin]
    command: [status]
    environment:
      BISECTRIX_URL: http://server:8080
    working_dir: /checkout
    volumes:
      - .:/checkout:ro
      - server-secrets:/secrets/server:ro

networks:
  # Builds have the workers' network, so Postgres is not on it.
  database:
    internal: true

volumes:
  database:
  server-home:
  worker-home:
  postgres-secrets:
  server-secrets:
  worker-secrets:
