# The first stage of the shipped reasoner, which `make reasoner` runs.
base: HuggingFaceTB/SmolLM2-1.7B-Instruct
reply-source: chats    # corpus speakers are people, and the bot must not claim their lives
direct-share: 0.2
empty-weight: 2
rank: 16
learning-rate: 0.0005
epochs: 1
batch-size: 8
seed: 0
