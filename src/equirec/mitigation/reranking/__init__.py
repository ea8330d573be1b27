"""Fair lists: each is the top n by the blend's chance + strength × the provider's price.

The steps, in order:

1. `Widened` (a run) or `Rescored` (outside candidates) gives each user's candidates their signals.
   `Offers` holds the candidates that a model keeps for each user.
2. A `Stock` is that source, with the base's lists and the providers. Under one set of the blend's
   weights it gives a `Shelf`: every user's scored candidates.
3. The shelf's `Market` finds the prices for given strengths, as a `Solution`.
4. `strengths.Chooser` picks each group's strength from feedback. Where prices cannot level the
   groups, the `Planner` adds anchors, which hold a group nearer to the base's order. `trial` plans
   on halves of the users. Without feedback, `budget` picks one strength by the score that it loses.
5. `Pricing` is what the model keeps: the strengths, any anchors, the prices, and each user's ease,
   a factor that lowers the strength of active users.
"""
