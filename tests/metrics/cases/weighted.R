# Run `Rscript weighted.R` in this folder to write both CSV files. They are from survival 3.5-3.
library(survival)
set.seed(1)

# Synthetic people with tied times and risks: every case, and an unequal sample of the rest.
n <- 1000
x <- rnorm(n)
ends <- cbind(runif(n, 0, 12), rexp(n, 0.02 * exp(x)), rexp(n, 0.03))
d <- data.frame(
  duration = ceiling(4 * apply(ends, 1, min)) / 4,
  event = apply(ends, 1, which.min) - 1,
  risk = round(plogis(0.8 * x - 2), 2) + 0.005,
  group = as.integer(x + 4 * rnorm(n) > 0)
)
d$w <- ifelse(d$event == 1, sample(c(1, 1.5), n, TRUE), sample(c(4, 12.5), n, TRUE))
d <- d[runif(n) < 1 / d$w, ]
write.csv(d, "weighted_people.csv", row.names = FALSE)

d$id <- seq_len(nrow(d))
d$x <- log(-log(1 - d$risk))
d$time <- pmin(d$duration, 5)
d$case <- d$event == 1 & d$duration <= 5

km <- summary(survfit(Surv(duration, event > 0) ~ 1, d, weights = w, id = id, robust = TRUE), 5)
states <- survfit(Surv(duration, factor(event)) ~ 1, d, weights = w, id = id)
aj <- summary(states, 5)
harrell <- concordance(Surv(time, case) ~ risk, d, weights = w, reverse = TRUE)
cox <- coxph(Surv(time, case) ~ x, d, weights = w, ties = "breslow", robust = TRUE)
rank <- coxph(Surv(duration, event == 1) ~ group, d, weights = w, ties = "breslow", robust = TRUE)
# Rows are repeated, so that finegray's curve of censoring is weighted too.
repeated <- d[rep(d$id, 2 * d$w), ]
expanded <- finegray(Surv(duration, factor(event)) ~ ., repeated, etype = "1")
expanded <- expanded[expanded$fgstart < 5, ]
gray <- coxph(
  Surv(fgstart, pmin(fgstop, 5), fgstatus * (fgstop <= 5)) ~ x, expanded,
  weights = fgwt, ties = "breslow"
)

sandwich <- function(fit) {
  parts <- model.matrix(fit) * d$w * (fit$y - fitted(fit))
  sqrt(diag(crossprod(parts %*% summary(fit)$cov.unscaled)))
}
tight <- glm.control(1e-14)
line <- glm(case ~ qlogis(risk), quasibinomial, d, weights = w, control = tight)
rate <- glm(event == 1 ~ offset(log(duration)), quasipoisson, d, weights = w, control = tight)

values <- c(
  survival = km$surv, survival_error = km$std.err, hazard = km$cumhaz,
  incidence = aj$pstate[2], incidence_error = aj$std.err[2], competing = aj$pstate[3],
  harrell = harrell$concordance, harrell_error = sqrt(harrell$var),
  cox = coef(cox)[[1]], cox_error = sqrt(cox$var[1]), fine_gray = coef(gray)[[1]],
  log_rank = pchisq(rank$rscore[1], 1, lower.tail = FALSE),
  intercept = coef(line)[[1]], intercept_error = sandwich(line)[[1]],
  slope = coef(line)[[2]], slope_error = sandwich(line)[[2]],
  rate = exp(coef(rate)[[1]]), log_rate_error = sandwich(rate)[[1]]
)
write.csv(data.frame(name = names(values), value = values), "weighted_values.csv", row.names = FALSE)
