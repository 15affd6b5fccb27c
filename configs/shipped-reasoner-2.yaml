# The second stage of the shipped reasoner, which `make reasoner` runs.
reply-source: chats
direct-share: 0.2
empty-weight: 2
learning-rate: 0.0004
epochs: 1
batch-size: 8
seed: 0
