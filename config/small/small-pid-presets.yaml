title: The three forms of PID, on digits
data: {source: digits}
clients: {count: 20, partition: dirichlet, alpha: 0.8, min_size: 10}
server: {clean_samples: 140, pretrain_epochs: 3}
model: {name: mlp, hidden: [48]}
training: {rounds: 50, lr: 0.15, evaluate_every: 10}
attack: {name: label_flip, clients: 8}
sweep:
  defence:
    - {name: pid}
    - {name: pid, preset: rit}
    - {name: pid, preset: made}
    - {name: server_only}
    - {name: fltrust}
  attack.fraction: [0, 0.5, 1]
seeds: [0, 1, 2, 3, 4]
