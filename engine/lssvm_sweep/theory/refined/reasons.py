"""Why a cell has no prediction, in the words that the dataset and the report show."""

TOO_LARGE = (
    "it would need matrices of order {order:,}, and the limit is {limit:,}: "
    "the covariances are dense, or correlated over too many coordinates, "
    "or one has blocks and the other is Toeplitz"
)
TOO_FEW_ROWS = "a class has fewer than {limit} samples, too few to estimate the kernel's moments"
NOT_A_PRODUCT = (
    "the entries are not normal, so only the gaussian kernel on diagonal covariances is covered"
)
TOO_MANY_KINDS = (
    "the entries are not normal, and over {limit} coordinates differ in mean or variance"
)
FAR_FROM_NORMAL = "the entries are too far from normal for so large a gamma"
NOT_COMMUTING = (
    "the covariances do not commute, so only gaussian, quadratic and matched kernels are covered"
)
INNER_PRODUCTS = "of the kernels of inner products, only linear is covered"
NOT_FINITE = "the kernel is not finite at every distance that occurs"
UNRESOLVED = "the kernel is too steep or too rough, or p too small, to integrate over the distances"
NO_VARIANCE = "the variance of h is zero, or beyond the range of floating point"
LEAST_VARIANCE = 1e-270
"""Below this, a trial's own variance, or the variance at nearly zero gamma, may underflow."""
CROWDED = "n is too large at this gamma for data with so few effective dimensions"
SINGULAR = "the system is too close to singular at this gamma for h to have stable moments"
FAR_FROM_QUADRATIC = (
    "the kernel is too far from a quadratic over these distances for so large a gamma"
)
