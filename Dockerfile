# docker build -t wsimil .
# docker run --rm --gpus all --user "$(id -u)" -v "$PWD:/data" wsimil tile
FROM python:3.11-slim

COPY pyproject.toml README.md LICENSE /src/
COPY wsimil /src/wsimil
RUN pip install --no-cache-dir /src && useradd --create-home wsimil && install -d -o wsimil /data

# Weights are kept beside the data, so that they outlive the container. torch needs a user name whatever the uid.
ENV HF_HOME=/data/.cache/huggingface USER=wsimil
USER wsimil
WORKDIR /data
ENTRYPOINT ["wsimil"]
CMD ["--help"]
