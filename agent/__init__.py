"""Using rationales: the agent, its responders, and their evaluation."""

from agent.agent import Agent, Event, Reply, Thought, Words
from doctor.models.decoding import Sampling

__all__ = ["Agent", "Event", "Reply", "Sampling", "Thought", "Words"]
