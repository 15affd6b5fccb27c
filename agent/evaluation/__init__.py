"""`doctor eval`: does a rationale make a responder's reply better than the controls do?"""
