# remit itself, serving the project that is mounted at /project. `remit deploy` makes an image of one agent instead.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ARG EXTRAS=up
COPY . /source
RUN python3 -m venv /opt/remit \
    && /opt/remit/bin/pip install --no-cache-dir --constraint /source/requirements-dev.txt "/source[${EXTRAS}]"

FROM ${BASE}
# Any user may have the state, so that the container can run as whoever owns the project.
RUN apt-get update && apt-get install --yes --no-install-recommends bubblewrap curl git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --home-dir /home/remit remit && install -d -m 1777 /state /home/remit
COPY --from=build /opt/remit /opt/remit
ENV PATH=/opt/remit/bin:$PATH HOME=/home/remit REMIT_HOME=/state/home REMIT_ENV=production PYTHONUNBUFFERED=1
USER 1000
WORKDIR /project
VOLUME /state
EXPOSE 8080 8081
ENTRYPOINT ["remit"]
CMD ["up", "--bind", "0.0.0.0", "--http-bind", "0.0.0.0"]
