# Your own data, model, attack and defence. Each also works without the other three.
name: own-code
data: {source: "my_data.py:load", options: {train: 1400}}
clients: {count: 8}
model: {name: "my_model.py:build", options: {width: 32}}
training: {rounds: 10, lr: 0.1}
attack: {name: "my_attack.py:sign_flip", clients: 2, options: {scale: 5}}
sweep:
  defence:
    - {name: mean}
    - {name: "my_defence.py:drop_long", options: {factor: 2}}
seeds: [0, 1, 2]
