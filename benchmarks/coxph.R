# The peer of a whole study: Cox models with splines and indicators, in five folds and then on
# everyone. It prints the number of coefficients, and the seconds that the six fits alone took.
library(survival)
library(splines)

people <- read.csv(commandArgs(trailingOnly = TRUE)[1], na.strings = "")
predictors <- people[setdiff(names(people), c("id", "duration", "event"))]

terms_of <- function(values) {
  if (is.character(values)) return(model.matrix(~ addNA(factor(values), ifany = TRUE))[, -1])
  is_missing <- is.na(values)
  values[is_missing] <- mean(values, na.rm = TRUE)
  is_measured <- any(values != round(values))
  knots <- quantile(values[!is_missing], c(1, 2) / 3)
  cbind(if (is_measured) ns(values, knots = knots) else values, if (any(is_missing)) is_missing)
}

x <- unname(do.call(cbind, lapply(predictors, terms_of)))
x <- x[, !duplicated(t(head(x, 10000)))]  # the tests of a panel share one indicator
y <- Surv(people$duration, people$event)
fold <- seq_len(nrow(x)) %% 5

seconds <- 0
for (left_out in c(0:4, -1)) {
  own_x <- x[fold != left_out, ]
  own_y <- y[fold != left_out]
  seconds <- seconds + system.time(fit <- coxph(own_y ~ own_x))[["elapsed"]]
  stopifnot(!anyNA(coef(fit)))
}
cat(ncol(x), seconds, "\n")
