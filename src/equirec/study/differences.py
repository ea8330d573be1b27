"""Why the book's tables cannot be matched digit for digit."""

DIFFERENCES = (
    "The draws. The book's random numbers are not published, so only means can be compared.",
    "The objective. Equations 10 and 11 minimise R_grp, which is objective fairness. The code in "
    "the appendix minimises a function of the total loss, with no term for groups, which is "
    "objective accuracy. Both are shown.",
    "The direction. The authors' code takes it from the error on a user's last item. Here "
    "predictions move against the user's mean error.",
    "The starting RMSE. That of Tables 1 to 3 is the workbook's times √(118/120), as if two more "
    "ratings had been counted than the 118 there are. Ours is the workbook's.",
    "The starting R_grp. That of Tables 1 to 3 (5.00, 3.50, 5.53) does not follow from equation "
    "10, which gives the workbook's values and ours. It has the size of a variance of summed "
    "losses, so compare percentages.",
    "The deviations. Most of the book's σ for RMSE have the size of the square of ours, so they "
    "may be variances.",
    "Two rows. Table 2 at k = 100 and Table 6 at k = 10 have an RMSE well below the trend of their "
    "other rows, with a σ thousands of times as large. We do not reach Table 2's value under "
    "either objective, and cannot explain it.",
    "The 95-5 split. The ratings that each user revealed for Tables 4 to 6 are not published. "
    "Here three users drawn by the seed reveal 8 ratings, the others 5, and the rest is feedback. "
    "The starting figures therefore differ, and change with the seed.",
)
