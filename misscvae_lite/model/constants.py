"""The default model's constants, step by step, each with its reason.

A heading says what its constants were tuned on. "The tuning runs" are about a hundred settings,
judged on the simulator's scenarios with seeds that the book does not report, and on splits of the
public cohorts that leave out the rows and cohorts set aside (book/reference/cohorts.md), with the
eICU demo and a dozen small cohorts from SurvSet. They were tuned together, so none is the best
value by itself. Changing one changes results: see `book/experiments/revisions.py`.
"""

# Step 1, encoding. Safeguards, which were set by hand.
MAX_DEVIATIONS = 6.0  # a value further from its centre counts as this far: it may be a slip
MIN_FLAG_SPREAD = 0.1  # dividing a very rare flag by its own SD would let it swamp the rest
FLAG_REACH = 1 / MIN_FLAG_SPREAD  # so this is the most by which a yes differs from a no
MIN_DISTINCT = 10  # a number with fewer values is a score or a count, and is not transformed
MIN_SKEW_GAIN = 4.0  # rows times the gain in squared correlation; a normal sample gains less

# Step 2, the factor model. From the tuning runs, where more sweeps gave next to nothing.
MAX_ROWS, MAX_CELLS = 30_000, 5_000_000  # a larger sample slows the sweeps, and changes little
ABOVE_CHANCE = 1.03  # a factor must exceed the largest component of pure noise by this much
START_NOISE = 0.7  # the part of a component's variance that is first taken to be noise
MIN_NOISE = 0.05  # of a value given z_x; without it a repeated column has unbounded likelihood
N_FIRST_SWEEPS, N_LAST_SWEEPS = 7, 3  # of expectation-maximisation, which starts near its answer
FIRST_ROWS = 2000  # or a quarter, if more: the first sweeps need only find the way
MASK_RIDGE = 10  # plus one per test: the penalty on the mask's effect on z_x, for rare patterns
LOADING_RIDGE = 5  # the penalty on a value's loadings, for tests that few people have
MIN_PROMPT = 0.03  # a value prompts tests only if the mask explains this share of its noise,
PROMPT_STANDS_OUT = 3  # plus this many times the median share, since z_x explains what all share
PROMPT_SHARPNESS = 4  # past that bar, a prompt is soon kept whole: 94% of it at twice the bar

# Step 3, the hazard regression. From the tuning runs, where more hinges and products did not help.
#: The total variance of each group's effects on the log hazard, before any data are seen. Most
#: risk lies in the values. The mask speaks mainly through z_x, and real interactions are few.
GROUP_VARIANCES = {
    "value": 0.15,
    "embedding": 0.15,
    "mask": 0.004,
    "step": 0.05,
    "curve": 0.08,
    "product": 0.005,
    "severity": 0.1,
    "trend": 0.04,
    "early": 1.0,
}
WIDE_START = 0.3  # where each group's variance starts: from less, a strong input may never emerge
TAILS = 6.0  # degrees of freedom of each input's relevance: the fewer, the more one can stand out
BASELINE_VARIANCE = 4.0  # of the log baseline hazard about the crude rates: wide, so next to free
HINGES = (0.5, 1.5)  # where an effect may bend, in standard deviations on each side of the mean
N_LEADING = 60  # inputs that may curve or fade; Newton's method costs the square of this
N_PAIRED = 11  # the risk score and the ten strongest inputs may act in pairs,
EVENTS_PER_PAIRED = 100  # but only one of them for every so many events,
PAIR_LIMIT = 3  # and as if no further from its mean than so many standard deviations
MANY_ROWS = 60_000  # in a larger cohort, samples give Newton's method its start and its curvature
WARM_START_ONE_IN, WARM_START_EVENTS = 20, 500  # the start's sample, and the events that it needs
CURVATURE_ROWS = 40_000  # with fewer, there are more steps, each of which reads everyone
CLEARLY_EARLY = 16  # the chi-squared for an early effect: chance gives it to one input in 2,000

# Step 4, the networks. From the tuning runs, where dropout and wider layers did not help.
N_MEMBERS, HIDDEN = 5, 32  # one network for each fold, so that every row is held out once
MIN_EVENTS = 100  # with fewer, held-out rows cannot tell a network when to stop
ENOUGH_EVENTS = 5000  # for the same purpose, so a larger cohort is validated on a sample
SHARE_EVENTS = 60_000  # fix the networks' share so well that a sample with this many will do
LASSO = 0.4  # on the first layer, which leaves each unit a few inputs, as a real interaction has
INNER_RIDGE, OUTER_RIDGE = 2, 10  # keep the networks flat until the data ask for more
LEAST_ATTENTION, ATTENTION = 0.2, 0.6  # an input's squared scale: this, plus this by importance
USUAL_SHARE, SHARE_SD = 0.35, 0.2  # the prior of the networks' share of the blend
AT_THE_CEILING = 6  # patients, or a fortieth if fewer, whose hazard sets the highest allowed

# Adapting. Tuned on the simulator's shifted sites alone, with seeds that the book does not report.
MIN_RECORDS = 100  # fewer cannot show how testing goes with health
MOST_DRAWN = 0.1  # of the entries may be unknown; with over half, the draws passed for new habits
N_ADAPTING_SWEEPS = 30  # more than in the fit, since a reversed link starts far from its answer
PULL = 100.0  # the penalty that holds each test's own effect on z_x near the old one
MULTIPLE_PRECISION = 4  # of the prior, centred on 1, for how much of the old effect remains
NEXT_TO_NOTHING = 0.002  # a test with so small a squared link cannot be seen to have changed
MAX_MISFIT = 0.004  # in log-likelihood per test result: as if each were off by 0.09 SD

# Intervals. Tuned on scenario A, with seeds that the book does not report.
N_DRAWS = 200  # of the errors, which fixes an interval's width to within about a tenth
SHARE_ERROR = 0.25  # the SD of the networks' share, for uncertainty about the model's form

# Updating. Tuned on SUPPORT's disease groups as sites, which the book does not report.
#: The variances, before any local outcome is seen, of the change in the log baseline hazard, in
#: the slope of the old score, in all the inputs' effects together, and in all the intervals.
CHANGE_VARIANCES = {"level": 0.5, "slope": 0.05, "inputs": 0.03, "intervals": 1.5}
LEVEL_AGAIN_FROM, N_LEVEL_STEPS = 0.1, 2  # where this share of people have something unknown
MAX_RATIO = 5  # of observed to expected events, or its inverse; real sites are within 0.4 to 1.5

# The record model, which averages over what is unknown. Tuned on scenarios A and E and primary care
# with seeds that the book does not report, and on SUPPORT, NAFLD, the stroke trial, PhysioNet 2019,
# and NHANES and PhysioNet 2012 less the rows set aside.
#: How many draws a row gets: the second where more than the share MOSTLY of its predictors are
#: unknown. Each costs a prediction. They then miss the average over endless draws by about 4% and
#: 2% of a risk. The first is prime, which `RecordModel.finer` needs.
N_RECORD_DRAWS, MOSTLY = (23, 97), 2 / 3
HYPERCUBE_RIDGE = 0.05  # a question of under a fifth of the greatest importance is barely avoided
MAX_RECORD_FACTORS = 32  # each panel takes one; with 16, a percent of what is explained was lost
N_RECORD_SWEEPS = 8  # of its factor analysis
MIN_RECORD_NOISE = 0.01  # of an entry's variance: small, so that a panel is drawn whole
LUMPY_VALUES = 20  # an entry with no more different values is a score or a count
FEW_PAIRS = 20  # a covariance among so many people is halved
N_SCORED = 8000  # training rows whose risks are worked out, which fixes their mean to about 1%
IMPORTANCE_RIDGE = 0.1  # shares importance among entries that go together
STRETCH_AT = 0.8  # of follow-up: when the mean risk is matched, since horizons are mostly late
STRETCH_RIDGE, MAX_STRETCH = 0.15, 0.2  # leave the spread alone where it barely moves the mean risk
RELEARN_FROM = 1000  # people; an update with fewer keeps the record model of training
