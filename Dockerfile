# docker build --target cpu -t wsimil:cpu .
# docker build --target cuda -t wsimil:cuda .
# docs/install.md says how to run them.
FROM python:3.14-slim AS base

RUN useradd --create-home --uid 1000 wsimil && install -d -o wsimil -g wsimil /data
# Weights are kept beside the data, so that they outlive the container.
# Under `docker run --user`, torch still needs a user name, and matplotlib a folder that it may write to.
ENV XDG_CACHE_HOME=/data/.cache USER=wsimil MPLCONFIGDIR=/tmp/matplotlib
WORKDIR /data
ENTRYPOINT ["wsimil"]
CMD ["--help"]


# torch's default wheels for Linux bring CUDA's libraries, so the host needs only the driver.
FROM base AS cuda

RUN pip install --no-cache-dir torch torchvision
COPY . /src
RUN pip install --no-cache-dir "/src[cluster]"
USER wsimil


FROM base AS cpu

ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" torch torchvision
COPY . /src
RUN pip install --no-cache-dir "/src[cluster]"
USER wsimil
