# Vision-Zero on a laptop: a 256M model plays the spy game on generated scenes of shapes.
# For your own pictures: spyrl run vision-zero 'data.paths=[photos/]'
run: {dir: runs/vision-zero, steps: 40, checkpoint_every: 6}
model:
  name: HuggingFaceTB/SmolVLM-256M-Instruct
  policies: separate
  lora_rank: 16
  lora_targets: [q_proj, k_proj, v_proj, o_proj]
data: {paths: ["spyrl:scenes"], held_out: 0.2}
task: pictures
game: {players: 5, voters: 64, ballot: scored, turns: parallel, rounds: 1, max_output_tokens: 32}
reward: {beta: 0.01, civilians: ranking}
train:
  games_per_step: 8
  minibatches: 2
  lr: 6.0e-4
  detector_lr: 2.0e-4
  kl: 0.02
  schedule: joint
  max_staleness: 0
  micro_batch_tokens: 1024
  gradient_checkpointing: false
eval: {documents: 60, every: 20}
