name: own-training
data: {source: digits}
clients: {count: 10, partition: dirichlet, alpha: 0.3}
training: {rounds: 20}
arms:
  FedAvg: {}
  Shared momentum: {algorithm: {name: "my_training.py:shared_momentum", options: {weight: 0.5}}}
  Focal loss: {training.loss: "my_training.py:focal"}
seeds: [0, 1, 2]
