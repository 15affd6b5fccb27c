"""Example chats to click. In each, the right reply turns on something that is only implied."""

STARTERS = {
    "A hike in new boots": (
        "My new walking boots arrived this morning. Still stiff as boards.",
        "They do start out that way. Any walks planned?",
        "Twenty miles along the coast tomorrow! I'll wear the new ones.",
    ),
    "Ten minutes to spare": (
        "My train leaves at six, and the station is half an hour away.",
        "Are you all packed?",
        "Nearly. It's only twenty past five, so I'll run a nice long bath first.",
    ),
    "It's fine, really": (
        "I spent all afternoon cooking for my sister's visit.",
        "Lovely. What time is she coming?",
        "She just cancelled again. It's fine. It'll freeze.",
    ),
    "Last one standing": (
        "There were forty of us in the chess tournament on Saturday.",
        "That's a big field. How did it go?",
        "Well, I now have to find shelf space for a rather ugly cup.",
    ),
}
