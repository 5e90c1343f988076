"""Why a classifier has no prediction, in the words that the dataset and the report show."""

NOT_AN_SVM = "only svm has a theory: linear, with a kernel of distances, or linear behind pca"
NOT_GAUSSIAN = "the SVM's theory covers Gaussian classes only"
HARD_MARGIN = "the SVM's theory needs a finite C; a large one gives the hard margin"
UNSOLVED = "the SVM's equations have no solution that floating point can follow"
NOT_DEFINITE = "the kernel is not positive-definite and falling at the distances that occur"
NARROW = "the kernel is too narrow, or too curved, over the distances that occur"
FEW_DIMENSIONS = "a class has too few effective dimensions, for this n, to expand the kernel"
SATURATED = "every multiplier is at 0 or C, and the margins' spread depends too much on the norm"
NOT_SPIKED = (
    "behind pca, both classes need one covariance: a multiple of I but for at most {limit} spikes"
)
NOISE_KEPT = "pca keeps too many components of pure noise; the limit at these sizes is {limit}"
CLOSE_SPIKES = "pca cuts between two directions of nearly equal variance, and one holds signal"
OFF_CENTRE = "behind pca with centre = false, the mean of all samples must be 0"
WEAK_SPIKE = "pca keeps a direction that holds signal but is too weak to be found reliably"
