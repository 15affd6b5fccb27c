"""Example chats to click. In each, the right reply turns on something that is only implied."""

STARTERS = {
    "A hike in new boots": (
        "My new walking boots arrived this morning. Still stiff as boards.",
        "They do start out that way. Any walks planned?",
        "Twenty miles along the coast tomorrow! I'll wear the new ones.",
    ),
    "It's fine, really": (
        "I spent all afternoon cooking for my sister's visit.",
        "Lovely. What time is she coming?",
        "She just texted that she's eating out with friends. It's fine. It'll freeze.",
    ),
    "A quiet office": (
        "It's my birthday today.",
        "Happy birthday! Doing anything at work?",
        "No. Everyone keeps whispering, and I've been told to stay out of the kitchen until three.",
    ),
    "Last one standing": (
        "There were forty of us in the chess tournament on Saturday.",
        "That's a big field. How did it go?",
        "Well, I now have to find shelf space for a rather ugly cup.",
    ),
}
