title: Each backdoor against FedAvg, and how long it lasts
data: {source: digits}
clients: {count: 20, partition: dirichlet, alpha: 0.8, min_size: 10}
model: {name: mlp, hidden: [48]}
training: {rounds: 60, lr: 0.15, evaluate_every: 2}
sweep:
  attack:
    - {name: backdoor, trigger: corner}
    - {name: backdoor, trigger: checker}
    - {name: backdoor, trigger: blend}
    - {name: clean_label}
    - {name: dba}
    - {name: model_replacement}
    - {name: model_replacement, bounded: true}
    - {name: neurotoxin}
    - {name: a3fl}
  attack.clients: [4]
  attack.stop: [30]
seeds: [0, 1, 2, 3, 4]
figures: [attack_success, attack_by_round]
