title: Label flipping against FedAvg and PID
data: {source: digits}
clients: {count: 20, partition: dirichlet, alpha: 0.8, min_size: 10}
server: {clean_samples: 140, pretrain_epochs: 3}
model: {name: mlp, hidden: [48]}
training: {rounds: 50, local_epochs: 1, batch_size: 32, optimizer: sgd, lr: 0.15}
attack: {name: label_flip, clients: 8}
sweep:
  defence.name: [mean, pid, oracle]
  attack.fraction: [0, 0.5, 1]
seeds: [0, 1, 2, 3, 4]
