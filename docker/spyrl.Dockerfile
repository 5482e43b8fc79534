# The game server and the trainer. torch's wheel brings the CUDA libraries, and DeepSpeed asks
# for the CUDA compiler's version when it is imported, hence the development image.
FROM nvidia/cuda:13.0.1-devel-ubuntu24.04

RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-dev=3.12.* python3-venv=3.12.* \
    && rm -rf /var/lib/apt/lists/* \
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
