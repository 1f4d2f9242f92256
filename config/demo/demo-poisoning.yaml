title: Label flipping against FedAvg, PID and probe
data: {source: digits}
clients: {count: 20, partition: dirichlet, alpha: 0.8, min_size: 10}
server: {clean_samples: 140, pretrain_epochs: 3}
model: {name: mlp, hidden: [48]}
training: {rounds: 50, local_epochs: 1, batch_size: 32, optimizer: sgd, lr: 0.15}
attack: {name: label_flip, clients: 8}
sweep:
  defence:
    - {name: mean}
    - {name: pid}
    - {name: server_only}
    - {name: fltrust, server_weight: 0.25}
    - {name: probe}
    - {name: oracle}
  attack.fraction: [0, 0.5, 1]
seeds: [10, 11, 12, 13, 14]
figures: [final_accuracy, detection, exclusion_map, client_scores, accuracy]
claims:
  - says: PID beats FedAvg when 8 of 20 clients flip all their labels
    where: {defence: {name: pid}, attack.fraction: 1}
    better_than: {defence: {name: mean}}
    published: 79.4% on PathMNIST, without a figure for FedAvg
  - says: probe is then at most 1 point below an oracle that drops exactly the attackers
    where: {defence: {name: probe}, attack.fraction: 1}
    relative_to: {defence: {name: oracle}}
    at_least: -0.01
