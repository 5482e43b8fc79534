# The 8-GPU stack. Settings go in .env (see .env.example); docs/deploy.md is the manual.
name: spyrl

x-logging: &logging
  driver: local
  options: {max-size: 20m, max-file: "5"}

x-gpus: &gpus
  resources:
    reservations:
      devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

x-environment: &environment
  # A config and its overrides, of which a later one wins.
  SPYRL_STACK: &stack >-
    ${SPYRL_CONFIG:-summarization data.paths=[hf:ccdv/govreport-summarization]}
    server.host=0.0.0.0
    server.port=8000
    server.public_url=http://127.0.0.1:${PORT:-8000}
    server.database_url=postgresql://postgres@postgres:5432/postgres
    server.redis_url=redis://redis:6379
    server.players_url=http://vllm:8000
    train.server_url=http://server:8000
    ${DOCUMENTS:+data.paths=[/documents]}
    ${SPYRL_OVERRIDES:-}
  SPYRL_TOKEN: ${SPYRL_TOKEN:-}
  HF_TOKEN: ${HF_TOKEN:-}
  SPYRL_JUDGE_KEY: ${SPYRL_JUDGE_KEY:-}
  WANDB_API_KEY: ${WANDB_API_KEY:-}
  PLAYER_GPUS: &player-gpus ${PLAYER_GPUS:-0,1,2,3}
  TRAINER_GPUS: &trainer-gpus ${TRAINER_GPUS:-4,5,6,7}

x-spyrl: &spyrl
  build: {context: ., dockerfile: docker/spyrl.Dockerfile}
  init: true
  logging: *logging
  environment: *environment
  networks: [backend, default]
  volumes:
    - ./runs:/spyrl/runs
    - ./configs:/spyrl/configs:ro
    - ${DOCUMENTS:-documents}:/documents:ro
    - models:/root/.cache/huggingface
    - launch:/launch
    - trust:/root/.local/state/spyrl

services:
  postgres:
    image: postgres:15.14-bookworm
    restart: unless-stopped
    logging: *logging
    shm_size: 1gb
    networks: [backend]
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust  # it is on the internal network alone
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, postgres]
      interval: 2s
      retries: 60

  redis:
    image: redis:7.0.15-bookworm
    command: [redis-server, --save, "", --appendonly, "no"]  # the database refills it
    restart: unless-stopped
    logging: *logging
    networks: [backend]
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 2s
      retries: 30

  migrate:
    <<: *spyrl
    command: [stack, migrate, /launch/vllm.yaml]
    depends_on:
      postgres: {condition: service_healthy}

  vllm:
    build: {context: ., dockerfile: docker/vllm.Dockerfile}
    command: [--config, /launch/vllm.yaml, --host, 0.0.0.0, --port, "8000"]
    restart: unless-stopped
    logging: *logging
    deploy: *gpus
    shm_size: 16gb
    environment:
      SPYRL_STACK: *stack  # vLLM does not read it, but is made anew when it changes
      CUDA_VISIBLE_DEVICES: *player-gpus
      HF_TOKEN: ${HF_TOKEN:-}
      VLLM_SERVER_DEV_MODE: "1"  # the reload routes take no key, so the port is never published
      VLLM_ALLOW_RUNTIME_LORA_UPDATING: "1"
      VLLM_USE_V2_MODEL_RUNNER: "0"  # the tests have run on V1, since a CPU has no other
      VLLM_NO_USAGE_STATS: "1"
    volumes:
      - ./runs:/spyrl/runs:ro
      - models:/root/.cache/huggingface
      - launch:/launch:ro
    working_dir: /spyrl
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s
      start_period: 30m

  server:
    <<: *spyrl
    command: [stack, server]
    restart: on-failure
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 30m

  trainer:
    <<: *spyrl
    command: [stack, trainer]
    restart: on-failure
    deploy: *gpus
    shm_size: 16gb
    ulimits: {memlock: -1}
    stop_grace_period: 30m  # the update in hand, and then a checkpoint
    environment:
      <<: *environment
      CUDA_VISIBLE_DEVICES: *trainer-gpus
    depends_on:
      server: {condition: service_started}

networks:
  backend: {internal: true}

volumes:
  database:
  documents:
  launch:
  models:
  trust:
