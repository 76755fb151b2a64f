# A desktop with an application of your own. Tasks start it with `launch: galculator`.
ARG DESKTOP=deskfleet-desktop:0.1.0
FROM ${DESKTOP}
USER root
RUN apt-get update && apt-get install -y --no-install-recommends galculator
USER 1000:1000
