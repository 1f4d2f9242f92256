# Only the adapters and the head train, and only they travel: 13,322 of 11 million weights.
name: lora
data: {source: digits}
clients: {count: 4}
model: {name: "lora.py:build", options: {rank: 4}}
training: {rounds: 5, optimizer: adam, lr: 0.01, evaluate_every: 5}
seeds: [0]
