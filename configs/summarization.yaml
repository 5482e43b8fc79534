# The paper's settings for this task. Mask and lengths come from the task file.
# Name your documents on the command line: spyrl run summarization 'data.paths=[my.jsonl,docs/]'
run: {dir: runs/summarization, seed: 0, steps: 100, checkpoint_every: 5}
model: {name: Qwen/Qwen3-4B-Instruct-2507, policies: shared}
task: summarization
game: {players: 5, voters: 5, ballot: reasoned}
train: {games_per_step: 128, minibatches: 8, lr: 1.0e-6, kl: 0.001}
