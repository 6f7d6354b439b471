# netcdc as a worker or a coordinator. From the top of the repository:
#   docker build -f deploy/Dockerfile -t netcdc .
# Any Debian-based image with Python 3.11 or later will do as the base.
ARG BASE_IMAGE=python:3.12-slim
FROM ${BASE_IMAGE}

# Dependencies come first, so that a change to the source rebuilds only the last steps.
ENV PATH=/opt/netcdc/venv/bin:$PATH PYTHONPATH=/opt/netcdc/source
COPY pyproject.toml /opt/netcdc/
RUN python3 -m venv /opt/netcdc/venv \
    && python3 -c "import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)['project']['dependencies'], sep='\n')" \
        </opt/netcdc/pyproject.toml | pip install --no-cache-dir -r /dev/stdin \
    && printf '#!/bin/sh\nexec python3 -P -m netcdc "$@"\n' >/opt/netcdc/venv/bin/netcdc \
    && chmod 755 /opt/netcdc/venv/bin/netcdc \
    && useradd --uid 10001 --user-group --create-home netcdc \
    && install -d -o netcdc -g netcdc -m 700 /run/netcdc

# The Docker lab adds its network tools here.
ARG SYSTEM_PACKAGES=
RUN [ -z "$SYSTEM_PACKAGES" ] || { apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $SYSTEM_PACKAGES \
    && apt-get clean && rm -rf /var/lib/apt/lists/*; }

# Python's official images have no bytecode, and each start would compile the library anew.
RUN python3 -c "import compileall, os; compileall.compile_dir(os.path.dirname(os.__file__), quiet=2)"

USER 10001
WORKDIR /home/netcdc
ENTRYPOINT ["netcdc"]

COPY --chown=10001 netcdc /opt/netcdc/source/netcdc
RUN python3 -m compileall -q /opt/netcdc/source && chmod -R a+rX /opt/netcdc/source/netcdc
