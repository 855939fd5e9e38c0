"""Who is working, who needs a person, and how to get to them."""
