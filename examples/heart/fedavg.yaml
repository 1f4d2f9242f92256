# FLamby's FedAvg baseline on Fed-Heart-Disease (Ogier du Terrail et al., 2022).
name: heart-fedavg
data: {source: fed_heart_disease, normalise: site}
model: {name: "logistic.py:build"}
training: {rounds: 15, local_steps: 100, batch_size: 4, optimizer: sgd, lr: 0.001}
seeds: [0, 1, 2, 3, 4]
