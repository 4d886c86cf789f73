# TRIWIRE_ADMIN_PASSWORD=... docker compose --file deploy/compose.yaml up
name: triwire

services:
  triwire:
    build: ..
    restart: unless-stopped
    environment:
      TRIWIRE_ADMIN_PASSWORD: ${TRIWIRE_ADMIN_PASSWORD:?choose a password for the user admin}
      # Kafka clients reconnect to this name. For clients in other containers, make it triwire.
      TRIWIRE_ADVERTISED_HOST: localhost
    ports:
      - 127.0.0.1:9092:9092
      - 127.0.0.1:5672:5672
      - 127.0.0.1:1883:1883
      - 127.0.0.1:15672:15672
    volumes:
      - data:/data

volumes:
  data:
