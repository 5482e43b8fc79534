# vLLM, with the worker extension that verifies each reload.
FROM vllm/vllm-openai:v0.32.0

COPY vllm_worker /opt/spyrl
ENV PYTHONPATH=/opt/spyrl
ENTRYPOINT ["vllm", "serve"]
