# The recipe of the shipped reasoner; docs/training.md gives the command and the data.
base: HuggingFaceTB/SmolLM2-1.7B-Instruct
limit: 1200            # all 934 chats, then 266 corpus turns
reply-source: chats    # corpus speakers are people, and the bot must not claim their lives
direct-share: 0.2
empty-weight: 2
rank: 16
learning-rate: 0.0005
epochs: 1
batch-size: 8
validation-limit: 24
seed: 0
