import unittest

import cart


class CartTest(unittest.TestCase):
    def test_total(self):
        self.assertEqual(cart.total([(250, 2), (100, 1)]), 600)

    def test_discount(self):
        self.assertEqual(cart.discounted(1000, 15), 850)
