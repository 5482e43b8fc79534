# A few minutes on a laptop: a 135M model learns to find the spy, then to write fuller summaries.
run: {dir: runs/demo, steps: 16, checkpoint_every: 5}
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  policies: separate
  lora_rank: 16
  lora_targets: [q_proj, k_proj, v_proj, o_proj]
data: {paths: ["spyrl:demo"], held_out: 0.08}
task: one-sentence
game: {voters: 16, temperature: 0.7}
train:
  games_per_step: 20
  minibatches: 4
  lr: 2.0e-4
  kl: 0.01
  head_start: 5
  min_detection: 0.45
  smoothing: 0.5
  max_staleness: 0
  micro_batch_tokens: 1024
  gradient_checkpointing: false
eval: {documents: 128}
