FROM python:3.13-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
COPY . /source
RUN python -m venv /opt/triwire \
    && TRIWIRE_COMPILE=on /opt/triwire/bin/pip install \
        --constraint /source/constraints.txt "/source[oidc,postgres,s3]"

FROM python:3.13-slim
COPY --from=build /opt/triwire /opt/triwire
RUN useradd --uid 10001 triwire && install --directory --owner triwire /data
USER 10001
# Beyond loopback Triwire needs TRIWIRE_ADMIN_PASSWORD, users in a file, or TRIWIRE_ALLOW_ANONYMOUS.
ENV PATH=/opt/triwire/bin:$PATH TRIWIRE_HOST=0.0.0.0 TRIWIRE_DATA_DIR=/data
VOLUME /data
EXPOSE 9092 5672 1883 15672
# The check does not see the broker's flags, so it asks on a socket that no listener setting moves.
# /dev/shm is writable even where the root file system is not.
ENV TRIWIRE_HEALTH_SOCKET_FILE=/dev/shm/triwire-health.sock
HEALTHCHECK --interval=10s --start-period=5m CMD ["python", "-m", "triwire", "health"]
ENTRYPOINT ["triwire"]
CMD ["serve"]
