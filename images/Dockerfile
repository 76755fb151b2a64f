# Build from the repository's root, for the platform of the machines that will run the images:
#   docker build --platform linux/amd64 -f images/Dockerfile --target fleet -t deskfleet:0.1.0 .
#   docker build --platform linux/amd64 -f images/Dockerfile --target desktop -t deskfleet-desktop:0.1.0 .
ARG BASE=debian:bookworm-slim

# The images run as any user id in group 0, as OpenShift asks.
FROM ${BASE} AS python
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates catatonit libdeflate0 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home deskfleet \
    && install -d -o deskfleet -g root -m 770 /data

# Every task starts new processes on a read-only file system, so all bytecode is compiled here.
FROM python AS libraries
COPY requirements.lock /opt/
RUN python3 -m venv /opt/deskfleet \
    && /opt/deskfleet/bin/pip install --no-cache-dir --no-compile --no-deps --require-hashes \
        -r /opt/requirements.lock \
    && python3 -m compileall -q -j0 --invalidation-mode unchecked-hash /opt/deskfleet/lib

FROM libraries AS code
COPY . /source
RUN /opt/deskfleet/bin/pip install --no-cache-dir --no-compile --no-deps --prefix /code /source \
    && python3 -m compileall -q --invalidation-mode unchecked-hash /code/lib

# The controller and the agent.
FROM libraries AS fleet
COPY --from=code /code /opt/deskfleet
ENV PATH=/opt/deskfleet/bin:$PATH LANG=C.UTF-8 DESKFLEET_HOST=0.0.0.0 DESKFLEET_DATA_DIR=/data
USER 1000:1000
EXPOSE 8420
ENTRYPOINT ["catatonit", "--"]
CMD ["python", "-m", "controller"]

# A pod's desktop on a cluster. By itself, a whole fleet in one container.
FROM libraries AS desktop
COPY scripts/desktop-packages.txt /opt/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /opt/desktop-packages.txt \
        apt-get install -y --no-install-recommends libnss-wrapper \
    && rm -rf /var/lib/apt/lists/*
# Chromium takes on a task's locale only if it has labels for it. They stay English.
RUN for name in $(ls /usr/share/i18n/locales | grep -E '_[A-Z]{2}$' | grep -v en_US | tr _ -); do \
        ln -sf en-US.pak "/usr/lib/chromium/locales/$name.pak" || exit 1; \
    done
# The desktop's server answers its programs' name look-ups there.
RUN ln -s /tmp/.nscd /var/run/nscd
COPY agent_pod/desktop/config/chromium-policy.json /etc/chromium/policies/managed/deskfleet.json
COPY --from=code /code /opt/deskfleet
ENV PATH=/opt/deskfleet/bin:$PATH LANG=C.UTF-8 DESKFLEET_HOST=0.0.0.0 DESKFLEET_DATA_DIR=/data
USER 1000:1000
EXPOSE 8420
ENTRYPOINT ["catatonit", "--"]
CMD ["deskfleet", "serve"]
