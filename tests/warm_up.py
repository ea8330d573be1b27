"""Fill Numba's cache with the kernels that both jobs use."""

import equirec
from equirec.data.sample import play_tables

if __name__ == "__main__":
    plays = play_tables()
    clicks = equirec.load(plays["history"], users=plays["users"], items=plays["items"])
    equirec.FairRecommender(group="gender").fit(equirec.sample()).recommend()
    equirec.FairRecommender(group="gender", providers="artist").fit(clicks).recommend()
