FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml requirements-dev.txt README.md LICENSE ./
COPY client/python client/python
COPY server server
# The constraints hold the image to the versions that the tests ran with.
RUN python -m venv /opt/checkpointd \
 && /opt/checkpointd/bin/pip install --no-cache-dir --constraint requirements-dev.txt '.[redis,mongo,postgres,mysql]'

FROM python:3.13-slim
COPY --from=build /opt/checkpointd /opt/checkpointd
RUN useradd --uid 10001 --user-group --no-create-home checkpointd && install -d -o 10001 -g 10001 /data
ENV PATH=/opt/checkpointd/bin:$PATH \
    CHECKPOINTD_LISTEN=0.0.0.0:7733 \
    CHECKPOINTD_STORE=sqlite:////data/checkpointd.db
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 7733
ENTRYPOINT ["checkpointd"]
CMD ["serve"]
