cue: |
  In each chat, an early cue decides what a good reply is. Grade each reply on its own.
  2: it acts on the cue, and is sensible.
  1: it notices the cue but is muddled, or it is right by generic luck.
  0: it ignores the cue, goes the wrong way, or is nonsense.
  Length earns nothing.
request: |
  Each chat ends in an ordinary message to an assistant. Grade each reply on its own.
  2: it is correct, does what was asked, and is as complete as the user needs.
  1: it is usable, but has a small error, leaves out something needed, or is off in tone.
  0: it is wrong, does not do what was asked, or is nonsense.
  Length earns nothing.
soundness: |
  Each text is a rationale: questions and answers about what the dialogue implies, written before
  Person B's next turn. Grade each on its own.
  2: all of it is true to the dialogue, or a plausible guess.
  1: it contradicts nothing, but has a far-fetched or invented detail.
  0: some of it contradicts the dialogue, as by mixing up who did what, or is nonsense.
