# Sorts 100 MB on seven workers, over a network that reaches nothing else. In this folder:
#   docker compose up
#   docker compose down --volumes
# Docker's firewall may drop multicast on an internal network. The run then uses TCP, and says so.

x-netcdc: &netcdc
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      BASE_IMAGE: ${NETCDC_BASE_IMAGE:-python:3.12-slim}
  init: true
  cap_drop: [ALL]
  networks: [shuffle]

x-member: &member
  <<: *netcdc
  environment:
    NETCDC_TOKEN_FILE: /run/netcdc/token
  volumes: ["token:/run/netcdc:ro"]
  depends_on:
    token:
      condition: service_completed_successfully

services:
  # Each start makes a new secret, which only these containers can read.
  token:
    <<: *netcdc
    entrypoint: [sh, -c, "umask 077 && netcdc token >/run/netcdc/token"]
    volumes: ["token:/run/netcdc"]

  coordinator:
    <<: *member
    command: run terasort --records 1000000 --design pg:2,2 --listen 0.0.0.0:7000

  worker:
    <<: *member
    command: worker coordinator:7000
    deploy:
      replicas: 7

networks:
  shuffle:
    internal: true

volumes:
  token:
