import unittest

import cart


class HiddenTest(unittest.TestCase):
    def test_other_quantities(self):
        self.assertEqual(cart.total([(199, 3), (50, 0)]), 597)
