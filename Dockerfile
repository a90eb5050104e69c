FROM python:3.13-slim AS build
# The wheel's build makes the console's page with npm.
COPY --from=node:22-slim /usr/local /opt/node
ENV PATH=$PATH:/opt/node/bin
WORKDIR /source
COPY pyproject.toml requirements-dev.txt README.md LICENSE ./
COPY client/python client/python
COPY server server
COPY console console
# The constraints hold the image to the versions that the tests ran with.
RUN python -m venv /opt/checkpointd \
 && /opt/checkpointd/bin/pip install --no-cache-dir --constraint requirements-dev.txt '.[console,redis,mongo,postgres,mysql]' \
 && test -f /opt/checkpointd/lib/python3.13/site-packages/checkpointd/_console/page/index.html

FROM python:3.13-slim
COPY --from=build /opt/checkpointd /opt/checkpointd
RUN useradd --uid 10001 --user-group --no-create-home checkpointd && install -d -o 10001 -g 10001 /data
ENV PATH=/opt/checkpointd/bin:$PATH \
    CHECKPOINTD_LISTEN=0.0.0.0:7733 \
    CHECKPOINTD_STORE=sqlite:////data/checkpointd.db
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 7733 7734
ENTRYPOINT ["checkpointd"]
CMD ["serve"]
