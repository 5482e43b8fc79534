# The paper's baseline: no spy and no vote. A judge rates each output by the task's rubric.
# spyrl run rubric 'data.paths=[prompts.jsonl]' judge.url=http://127.0.0.1:8001/v1
run: {dir: runs/rubric, seed: 0, steps: 50, checkpoint_every: 5}
model: {name: Qwen/Qwen3-4B-Instruct-2507, policies: shared}
task: writing
game: {players: 8, mask: 0}
reward: {source: rubric}
train: {games_per_step: 128, minibatches: 8, lr: 1.0e-6, kl: 0.001, schedule: performing_only}
