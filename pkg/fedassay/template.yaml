# A fedassay study. `fedassay check` validates it, and `fedassay run` takes it to figures.
# Only `data` is required. Paths start at this file's folder.
version: 1

data:
  source: breast_cancer     # ships with scikit-learn, so it needs no download
  # For your own table, run `fedassay init --table FILE --label COLUMN`, or use these lines:
  # source: table
  # path: sites.csv
  # label: outcome          # the column to predict
  # site: hospital          # optional: each site becomes a client
  # patient: patient_id     # optional: no patient is in both training and test

# Remove this section if your data have sites.
clients: {count: 5, partition: dirichlet, alpha: 1}

model: {name: mlp, hidden: [32]}   # or linear, cnn, or "my_file.py:build"

training: {rounds: 30, local_epochs: 1, batch_size: 32, optimizer: sgd, lr: 0.1}

# Which site gains by joining? Also train each site alone, and the pooled data.
baselines: [alone, pooled]   # or also logistic and boosting, from scikit-learn

# Threats and protections. They combine freely.
# privacy: {level: record, epsilon: 3, delta: 1e-5}
# inference: {name: tadi, sensitive_class: 0}
# attack: {name: label_flip, clients: 2, fraction: 1.0}
# defence: {name: pid}
# free_riders: {clients: 1, share: 0.25}
# incentives: {name: fact, cost: 4e-4, k: 2}   # or {name: auction, budget: 10, cost: 2}

# What does each site contribute?
# valuation: {name: shapley}

# Every combination of these values runs on every seed.
# sweep:
#   training.lr: [0.03, 0.1]

# Or compare named methods, each at its best on validation records.
# arms: {FedAvg: {}, Median: {defence.name: median}}
# tune: {training.batch_size: [16, 64]}

seeds: [0, 1, 2, 3, 4]
