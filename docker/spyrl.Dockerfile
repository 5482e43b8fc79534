# The game server and the trainer. torch's wheel brings the CUDA libraries, and DeepSpeed asks
# for the CUDA compiler's version when it is imported, hence the development image.
FROM python:3.15-bookworm AS python
FROM nvidia/cuda:13.0.1-devel-ubuntu24.04

# Ubuntu has an older Python. The official image's needs only these libraries beside it.
COPY --from=python /usr/local/ /usr/local/
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        libexpat1=2.* libffi8=3.* libreadline8t64=8.* libsqlite3-0=3.* \
    && rm -rf /var/lib/apt/lists/* \
    && ldconfig \
    && python3 -m venv /opt/spyrl
ENV PATH=/opt/spyrl/bin:$PATH PYTHONUNBUFFERED=1

WORKDIR /source
# The largest download gets a layer of its own, which a change to the code leaves alone.
COPY constraints.txt ./
RUN grep '^torch==' constraints.txt > torch.txt && pip install --no-cache-dir -r torch.txt
COPY . .
RUN pip install --no-cache-dir -c constraints.txt ".[deepspeed,wandb]"

WORKDIR /spyrl
ENTRYPOINT ["spyrl"]
