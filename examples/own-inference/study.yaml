name: own-inference
data: {source: digits}
clients: {count: 10, partition: dirichlet, alpha: 0.1}
model: {name: linear}
training: {rounds: 5}
inference: {name: "my_inference.py:commonest", options: {rounds: 2}}
sweep:
  privacy: [null, {level: silo, noise_multiplier: 50}]
seeds: [0, 1, 2]
