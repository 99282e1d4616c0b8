"""The ELBO and the closed-form encoder against SciPy's and PyTorch's distributions."""

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal
from torch import distributions
from torch.testing import assert_close

from misscvae_lite import JointMissCVAE, MissCVAE, PaperMissCVAE
from misscvae_lite.model.blend import Blend
from misscvae_lite.model.factor import FactorVAE
from misscvae_lite.model.paper import Normal, ValueVAE


@torch.no_grad()
def test_the_exact_encoder_is_normal_conditioning():
    torch.manual_seed(0)
    vae = FactorVAE(n_values=5, mask_dim=2, value_dim=3).double()
    for weights in vae.parameters():
        weights.normal_()
    x, z_m = torch.randn(1, 5).double(), torch.randn(1, 2).double()
    seen = torch.tensor([True, False, True, True, False])
    posterior = vae.encode(x, seen[None].double(), z_m)

    mean, log_variance = vae.prior(z_m)[0].chunk(2)
    prior, w, p_x = log_variance.exp().diag(), vae.loadings[seen], vae.decode(mean)
    covariance = w @ prior @ w.T + vae.log_noise()[seen].exp().diag()
    gain = prior @ w.T @ covariance.inverse()
    assert_close(posterior.mean[0], mean + gain @ (x[0] - p_x)[seen])
    assert_close(posterior.covariance[0], prior - gain @ w @ prior)
    expected = multivariate_normal(p_x[seen], covariance).logpdf(x[0, seen])
    assert float(posterior.log_evidence()) == pytest.approx(expected)


def test_densities_and_divergences_are_pytorchs():
    torch.manual_seed(0)
    ours, x = Normal(torch.randn(4, 3), torch.randn(4, 3)), torch.randn(4, 3)
    theirs = distributions.Normal(ours.mean, (ours.log_variance / 2).exp())
    assert_close(ours.log_density(x), theirs.log_prob(x))
    assert_close(ours.kl(), distributions.kl_divergence(theirs, distributions.Normal(0, 1)).sum(1))


def test_discrete_likelihoods_sum_to_one():
    vae = ValueVAE(4, 1, 1, (8,), discrete=[slice(0, 1), slice(1, 4)])
    outcomes = (
        torch.tensor([[flag, *level] for flag in (0, 1) for level in np.eye(3)]).float() - 0.3
    )
    z = torch.ones(6, 1)
    assert_close(
        vae.log_likelihood(outcomes, torch.ones(6, 4), z, z).exp().sum(), torch.tensor(1.0)
    )


@pytest.mark.parametrize("make", [JointMissCVAE, PaperMissCVAE])
def test_a_hidden_value_cannot_change_the_loss_but_an_observed_one_does(cohort, make):
    model = make(n_networks=1, verbose=False).fit(*cohort)
    batch = model.columns_.encode(cohort[0]).to("cpu", torch.float64)

    def loss(change):
        changed = batch._replace(x=batch.x + change)
        return model.networks_[0].loss(changed, torch.Generator().manual_seed(0))

    assert_close(loss(100 * (1 - batch.observed)), loss(0), rtol=0, atol=0)
    assert (loss(batch.observed) != loss(0)).all()


def test_the_second_variant_gives_the_head_z_x_alone(cohort):
    model = MissCVAE.paper(mask_to_head=False, verbose=False).fit(*cohort)
    batch = model.columns_.encode(cohort[0]).to("cpu", torch.float64)
    assert_close(model.networks_[0].features(batch), torch.tensor(model.embed(cohort[0])[1]))


def test_the_papers_model_has_a_class_of_its_own():
    assert type(MissCVAE.paper(mask_to_head=False)) is PaperMissCVAE


@pytest.mark.parametrize("head", ["blend", Blend])
def test_an_encoder_cannot_be_trained_with_a_blend(cohort, head):
    with pytest.raises(ValueError, match="head='piecewise'"):
        JointMissCVAE(head=head, verbose=False).fit(*cohort)
